import sys

from rota._cli.terminal import Style, Styled, note, print_table


def test_columns_line_up(capsys):
    print_table([">ID", "NAME", "WHY"], [("7", "a", "x"), ("123", Styled("longer", Style.RED), "")])
    assert capsys.readouterr().out == " ID  NAME    WHY\n  7  a       x\n123  longer\n"


def test_escape_codes_and_markup_stay_text(capsys):
    hostile = "\x1b[2J[bold]x\r\n\N{RIGHT-TO-LEFT OVERRIDE}\udcff"
    print_table([], [(hostile,)])
    note(hostile)
    shown = r"\x1b[2J[bold]x\r\n\u202e\udcff"
    assert capsys.readouterr() == (f"{shown}\n", f"rota: {shown}\n")


def test_on_a_terminal_the_last_column_is_cut_to_fit(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setenv("NO_COLOR", "1")
    print_table(["ID", "WHY"], [("1", "x" * 100)], clip=True)
    assert capsys.readouterr().out.splitlines()[1] == f"1   {'x' * 23}..."
