from helpers.common.outputs import publish


def listing(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name[0] != ".")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_second_command_replaces_and_removes_only_what_the_first_wrote(tmp_path):
    (tmp_path / "notes.txt").write_bytes(b"mine")
    (tmp_path / "table.csv").write_bytes(b"my table")
    publish(tmp_path, {"table.csv": b"1", "table.tex": b"1", "figures/a.pdf": b"1", "figures/b.pdf": b"1"}, "study")
    (tmp_path / "table.tex").write_bytes(b"polished")
    (tmp_path / "figures/b.pdf").write_bytes(b"annotated")
    publish(tmp_path, {"table.csv": b"2", "table.tex": b"2"}, "study")
    publish(tmp_path, {}, "audit")
    assert listing(tmp_path) == {
        "notes.txt": b"mine",
        "table.replaced-1.csv": b"my table",
        "table.replaced-1.tex": b"polished",
        "figures/b.pdf": b"annotated",
        "table.csv": b"2",
        "table.tex": b"2",
    }
