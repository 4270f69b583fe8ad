import pytest
from pydantic import Field

from limitflow import InputError
from limitflow.foundation.yaml_files import OneOrMore, Section, YamlFile


class Entry(Section):
    size: float = 1.0
    toys: int = 0
    blind: bool = True
    names: OneOrMore[str] = Field(default=[])


class Document(Section):
    channels: dict[str, Entry]


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "a.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return YamlFile(path).validate(Document).channels

    return read


def test_values_mean_what_was_typed(read):
    text = "channels:\n  no: {size: 1e-3, toys: 1e4, blind: no, names: [no, 007, 1.10, 2016, 12:30]}\n  1:\n"
    names = ["no", "007", "1.10", "2016", "12:30"]
    assert read(text) == {"no": Entry(size=0.001, toys=10_000, blind=False, names=names), "1": Entry()}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows(read, encoding):
    assert read("channels:\r\n  é: {names: µ}\r\n".encode(encoding)) == {"é": Entry(names=["µ"])}


def test_anchors_and_merges(read):
    found = read("channels:\n  a: &base {size: 2, toys: 3}\n  b: {<<: *base, toys: 4}")
    assert found["b"] == Entry(size=2, toys=4)


BOMB = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("channels:\n  a:\n    sise: 1", "line 3: channels.a.sise: unknown key. Did you mean 'size'"),
        ("channels:\n  a: {size: big}\n  b: {toys: 0.5}", "(?s)line 2.*'big'.*line 3.*toys"),
        ("channels:\n  a: {size: .nan}", "line 2"),
        ("channels:\n  a:\n  b:\n  a:", "line 4: 'a' repeats the key on line 2"),
        ("channels:\n\ta:", "line 2.*tab"),
        ("channels:\n  a:\n    names: {x}/{y}", "line 3.*quotes"),
        ("channels:\n  *: 1", "line 2.*quotes"),
        ("channels: {}\n---\nchannels: {}", "line 2"),
        ("", "'channels' is missing"),
        ("- a", "should be a mapping"),
        (b"channels: \xe9\n", "UTF-8"),
        ("channels: &a [*a]", "nesting"),
        pytest.param("[" * 100_000, "nesting", id="deep"),
        pytest.param(BOMB, "alias", id="aliases"),
    ],
)
def test_slips_are_named_with_their_line(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)
