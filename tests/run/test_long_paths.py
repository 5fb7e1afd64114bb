from projects import build, write_project


def test_a_book_builds_under_a_tmpdir_too_long_for_a_socket_and_leaves_it_empty(tmp_path):
    (scratch := tmp_path / ("t" * 120)).mkdir()
    project = write_project(tmp_path, {"10_a": "1"})
    assert build(project, TMPDIR=str(scratch)).ran == ["10_a"]
    assert not list(scratch.glob("monosem-*"))
