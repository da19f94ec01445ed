"""The manual's code prints what it shows, its links resolve, and its API page is complete."""

import ast
import dataclasses
import inspect
import re
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from markdown_it import MarkdownIt

import raphson as rp

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", "CHANGELOG.md", *sorted(f"docs/{p.name}" for p in ROOT.glob("docs/*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text("utf-8"))


def code_of(page):
    """Each Python block, with the output that the page shows for it."""
    text = (ROOT / page).read_text("utf-8")
    return re.findall(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", text, re.S)


@pytest.mark.filterwarnings("ignore::raphson.RaphsonWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)])
def test_a_page_prints_what_it_shows(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    names = {}
    for code, shown in code_of(page):
        exec(code, names)
        assert capsys.readouterr().out.split() == shown.split()
    plt.close("all")


def test_only_the_code_that_needs_a_gpu_is_not_run():
    fences = {(page, t.info) for page in PAGES for t in tokens(page) if t.type == "fence"}
    others = {(page, kind) for page, kind in fences if kind not in ("python", "text", "sh", "math")}

    assert others == {("docs/gpu.md", "py")}


def headings(page):
    parsed = tokens(page)
    return [parsed[k + 1].content for k, t in enumerate(parsed) if t.type == "heading_open"]


def links(page):
    inline = [child for token in tokens(page) for child in token.children or []]
    return [
        t.attrs.get("href") or t.attrs["src"] for t in inline if t.type in ("link_open", "image")
    ]


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_resolve(page):
    def resolves(link):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        if not (anchor and target.exists()):
            return target.exists()
        slugs = [re.sub(r"[^\w\- ]", "", h.lower()).replace(" ", "-") for h in headings(target)]
        return anchor in slugs

    assert [link for link in links(page) if "://" not in link and not resolves(link)] == []


def test_the_readme_lists_every_page():
    assert {page for page in PAGES if page.startswith("docs/")} <= set(links("README.md"))


def first_column(page):
    """The code in the first column of the page's tables, by heading."""
    found = {}
    for line in (ROOT / page).read_text("utf-8").splitlines():
        if line.startswith("#"):
            entries = found[line.strip("#` ")] = []
        elif line.startswith("| `"):
            entries += re.findall("`(.*?)`", line.split("|")[1])
    return {heading: entries for heading, entries in found.items() if entries}


def test_every_warning_and_error_has_its_advice():
    columns = first_column("docs/warnings.md")
    classes = {name for name in rp.__all__ if name.endswith(("Warning", "Error"))}

    assert classes - {"RaphsonWarning"} <= {*columns["Warnings"], *columns["Errors"]}


API = first_column("docs/api.md")
MODULES = ["raphson", *(f"raphson.{name}" for name in ("sklearn", "datasets", "cluster"))]
MODULES += [f"raphson.{name}" for name in rp.__all__ if inspect.ismodule(getattr(rp, name))]
ROWS = {"x": [0, 1, 2, 3, 4, 5], "y": [0, 1, 0, 0, 1, 1]}
RESULTS = {
    "Fit": lambda: rp.glm("y ~ x", ROWS),
    "SVMFit": lambda: rp.svm("y ~ x", ROWS),
    "NetworkFit": lambda: rp.mlp("y ~ x", ROWS, hidden=()),
    "LikelihoodFit": lambda: rp.distributions.Poisson().fit(ROWS["x"]),
    "Online": rp.Online,
    "Path": lambda: rp.path("y ~ x", ROWS, steps=2),
    "Validation": lambda: rp.cv("y ~ x", ROWS, steps=2, folds=2),
    "Subsets": lambda: rp.best_subset(rp.glm("y ~ x", ROWS)),
    "Result": lambda: rp.glm("y ~ x", ROWS).convergence,
    "Race": lambda: rp.compare(rp.glm("y ~ x", ROWS), ["newton"]),
}


def named(section):
    return {entry.partition("(")[0] for entry in API[section]}


def wrong_arguments(function, arguments):
    """Those that the function lacks, or whose default is not the one shown."""
    parameters = inspect.signature(function).parameters
    wrong = []
    for argument in re.findall(r"(?:\(.*?\)|[^,])+", arguments):
        name, _, default = argument.strip(" *").partition("=")
        known = name in parameters or name == "..."
        if not known or (default and ast.literal_eval(default) != parameters[name].default):
            wrong.append(argument)
    return wrong


def check_signatures(section, owner):
    calls = [entry[:-1].split("(", 1) for entry in API[section] if entry.endswith(")")]
    wrong = {name: wrong_arguments(getattr(owner, name), shown) for name, shown in calls}
    assert {name: arguments for name, arguments in wrong.items() if arguments} == {}


def test_every_section_of_the_api_page_is_checked():
    assert set(API) == {"glm", *MODULES, *RESULTS}


@pytest.mark.parametrize("section", MODULES)
def test_the_api_page_has_exactly_a_modules_public_names(section):
    module = import_module(section)
    own = [name for name, value in vars(module).items() if inspect.getmodule(value) is module]

    assert named(section) == set(getattr(module, "__all__", own))
    check_signatures(section, module)


def test_the_api_page_has_exactly_the_keywords_of_glm():
    shown = {entry.partition("=")[0] for entry in API["glm"]}

    assert shown == set(inspect.signature(rp.glm).parameters)
    assert wrong_arguments(rp.glm, ",".join(API["glm"])) == []


@pytest.mark.parametrize("section", RESULTS)
def test_the_members_on_the_api_page_exist(section):
    result = RESULTS[section]()

    assert type(result).__name__ == section
    assert named(section) <= set(dir(result))
    check_signatures(section, result)


def test_the_api_page_has_every_public_member_of_a_fit():
    members = {*dir(rp.Fit), *(field.name for field in dataclasses.fields(rp.Fit))}

    assert named("Fit") == {name for name in members if not name.startswith("_")}
