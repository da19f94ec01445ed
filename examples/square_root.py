"""Newton's method doubles the correct digits of the square root of 2 at each step."""

import raphson as rp

result = rp.root(lambda x: x**2 - 2, 1.0)

for row in result.history.itertuples():
    print(f"{row.nit}  {row.x:.15f}  about {row.gap:.1e} from the root")
print(f"order {result.rate.order:g}, constant {result.rate.constant:.4f}")
