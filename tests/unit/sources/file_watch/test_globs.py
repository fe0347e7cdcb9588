from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot0_dagster.errors import FieldError
from bot0_dagster.sources.file_watch.globs import compile_globs
from bot0_dagster.sources.file_watch.options import FileWatchSource
from bot0_dagster.sources.file_watch.tree import WatchedTree


@given(st.lists(st.sampled_from(["a", ".git", "x.tmp", "b c"]), min_size=1, max_size=4))
def test_a_glob_matches_the_name_unless_it_has_a_slash(parts):
    def is_excluded(glob):
        source = FileWatchSource(watch_paths=["/w"], watch_exclude=[glob])
        return not WatchedTree(SimpleNamespace(source=source)).covers("/".join(["/w", *parts]))

    assert is_excluded("*.tmp") == (parts[-1] == "x.tmp")
    assert is_excluded("**/.git/**") == (".git" in parts[:-1])
    assert is_excluded(".git/*") == (".git" in parts[:-1])


@pytest.mark.parametrize(
    ("glob", "path", "is_match"),
    [
        ("*.pdf", "/w/a/B.PDF", True),
        ("a*", "/w/a/b", False),
        ("*.{csv,t{x,s}t}", "/w/a.tst", True),
        ("*.{csv,txt}", "/w/a.pdf", False),
        ("{draft}.md", "/w/{draft}.md", True),
        ("{a,b", "/w/{a,b", True),
        ("~${a,b}.docx", "/w/~$b.docx", True),
        ("./docs/*.md", "/w/docs/deep/a.md", True),
        ("docs/*.md", "/w/mydocs/a.md", False),
        ("/docs/*.md", "/w/docs/a.md", False),
        ("a/**/b/**/c", "/w/a/b/c", True),
        ("a/**/b/**/c", "/w/a/x/y/b/c", True),
        ("a/**/b/**/c", "/w/a/b/x/c", True),
        ("line?break", "/w/line\nbreak", True),
    ],
)
def test_a_glob_matches_a_path(glob, path, is_match):
    assert bool(compile_globs([glob]).match(path)) == is_match


@pytest.mark.parametrize("glob", ["{a,b}" * 30, "{1..999999999}"], ids=["product", "range"])
def test_a_glob_with_too_many_alternatives_is_refused(glob):
    with pytest.raises(FieldError, match="more than 1,000"):
        FileWatchSource.from_fields({"watch_paths": ["/w"], "watch_include": [glob]})
