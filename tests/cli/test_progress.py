from nearish.progress import bars


def test_a_log_gets_one_line_a_stage(capsys):
    with bars() as report:
        for stage in ("reading [red]", "linking"):
            report(stage, 1, 2)
            report(stage, 2, 2)
    printed = capsys.readouterr()
    assert (printed.out, printed.err.splitlines()) == ("", ["reading [red]", "linking"])


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    with bars() as report:
        report("linking", 1, 2)
    assert "50%" in capsys.readouterr().err
