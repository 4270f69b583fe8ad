"""What holds for every public function."""

import ast
import doctest
import inspect
import pkgutil
from collections import Counter
from pathlib import Path

import pytest

import limitflow as lf
from limitflow.foundation.options import keywords_of

ROOT = Path(__file__).parent.parent
PUBLIC = {name: getattr(lf, name) for name in lf.__all__}
each_function = pytest.mark.parametrize("name", [name for name in PUBLIC if inspect.isfunction(PUBLIC[name])])


@each_function
def test_every_argument_is_explicit_and_explained(name):
    keywords = keywords_of(PUBLIC[name])
    assert list(keywords) == list(inspect.signature(PUBLIC[name]).parameters)
    assert [keyword for keyword, own in keywords.items() if not own.help] == []


@each_function
def test_the_example_runs(name, monkeypatch):
    monkeypatch.chdir(ROOT)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), PUBLIC, name, None, None)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert attempted
    assert not failed


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (lf.significance, {"test_stat": "q"}),
        (lf.fit, {"toys": 100}),
        (lf.limit, {"method": "cls", "prior": "sqrt"}),
    ],
)
def test_an_option_that_does_not_apply_is_refused(workspaces, function, options):
    with pytest.raises(lf.InputError, match=list(options)[-1]):
        function(lf.load(workspaces / "search.json"), **options)


def test_a_name_means_one_thing():
    trees = [ast.parse(path.read_text("utf-8")) for path in Path(lf.__file__).parent.rglob("*.py")]
    classes = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in classes.items() if count > 1 and not name.startswith("_")] == []
    assert PUBLIC.keys().isdisjoint(package.name for package in pkgutil.iter_modules(lf.__path__))
