"""Small real tables that ship with raphson."""

from pathlib import Path


def anes96() -> Path:
    """The path of a CSV file of 944 respondents to the 1996 American National Election Study.

    The data are from the American National Election Studies (electionstudies.org) and are in
    the public domain. This is the extract that statsmodels distributes, with its columns
    renamed, ``vote`` spelt out and ``party`` added.

    ==================  ===================================================================
    vote                expected vote: Clinton or Dole
    party               Democrat (party_scale 0-1), Independent (2-4) or Republican (5-6)
    party_scale         0, strong Democrat, to 6, strong Republican
    ideology            the respondent's own: 1, extremely liberal, to 7, extremely conservative
    clinton_ideology    where the respondent places Clinton on that scale
    dole_ideology       where the respondent places Dole on that scale
    age                 in years
    education           1, eight grades or fewer, to 7, a doctorate
    income              household bracket: 1, under $3,000, to 24, $105,000 and over
    tv_news             times a week that the respondent watches the news
    population          of the respondent's census place, in thousands
    ==================  ===================================================================
    """
    return Path(__file__).with_name("anes96.csv")
