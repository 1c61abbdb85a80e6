"""Tells which shell lines need no shell. Leaving it out saves about half of the cost of a short command."""

import os
import re

_PIECE = r"""[\w@%+=:,./-]|'[^']*'|"[^"$`\\]*\""""
_WORD = re.compile(f"(?:{_PIECE})++")
_SIMPLE_LINE = re.compile(rf"[ \t]*+(?:{_WORD.pattern}[ \t]*+)++")
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")

# Keywords and built-ins of dash, bash and BusyBox. A program of the same name may differ, as echo and pwd do.
_SHELLS_OWN = re.compile(
    r"\.|:|alias|bg|bind|break|builtin|caller|case|cd|chdir|command|compgen|complete|compopt|continue|coproc|declare"
    r"|dirs|disown|do|done|echo|elif|else|enable|esac|eval|exec|exit|export|false|fc|fg|fi|for|function|getopts|hash"
    r"|help|history|if|in|jobs|kill|let|local|logout|mapfile|popd|printf|pushd|pwd|read|readarray|readonly|return"
    r"|select|set|shift|shopt|source|suspend|test|then|time|times|trap|true|type|typeset|ulimit|umask|unalias|unset"
    r"|until|wait|while|\[|%.*"
)


def plain_arguments(line: str) -> list[str] | None:
    """The program and arguments that /bin/sh would run for this line, if that is all that it would do."""
    if not _SIMPLE_LINE.fullmatch(line):
        return None
    quoted = "'" in line or '"' in line
    words = [_QUOTED.sub(r"\1\2", word) for word in _WORD.findall(line)] if quoted else line.split()
    program = words[0]
    if words in (["true"], ["false"]):  # they differ from the built-ins only in taking --help and --version
        return words
    if not program or "=" in program or _SHELLS_OWN.fullmatch(program) or f"BASH_FUNC_{program}%%" in os.environ:
        return None
    return words
