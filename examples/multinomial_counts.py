"""Fisher scoring for four probabilities that have to sum to one."""

import raphson as rp

fit = rp.distributions.Multinomial().fit([20, 9, 1, 26], start=[0.1, 0.1, 0.7, 0.1])

print(fit.summary())
print(fit.conf_int(method="profile"))
