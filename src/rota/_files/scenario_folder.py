"""Writing a scenario's folder without harming what anyone else put there, or edited since."""

from collections.abc import Mapping
from pathlib import Path

from rota._errors import InputError
from rota._files.scenario import is_scenario_file
from rota._files.staging import file_checksum, replacing

_RECEIPT_BY_COMMAND = {"generate": ".rota-generated", "export": ".rota-exported"}  # checksums of what it wrote last
_RECEIPT_HEADING = "rota-receipt 1\n"


def _own_files(folder: Path, command: str) -> dict[str, str]:
    """The checksums of an earlier run's files, by name. Raises InputError if any others are in the way."""
    if not folder.exists():
        return {}
    if not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder to write the scenario to.")
    receipt = folder / _RECEIPT_BY_COMMAND[command]
    written = receipt.read_text(errors="replace").split() if receipt.is_file() else []
    checksums = {}
    for path in sorted(filter(is_scenario_file, folder.iterdir())):
        if path.is_symlink() or not path.is_file() or (checksum := file_checksum(path)) not in written:
            raise InputError(
                f"{path} was not written by rota {command}, or has been edited since. Remove it, or use another folder."
            )
        checksums[path.name] = checksum
    return checksums


def write_folder(folder: Path, text_by_name: Mapping[str, str], command: str = "generate") -> None:
    earlier, receipt = _own_files(folder, command), _RECEIPT_BY_COMMAND[command]
    # The receipt goes first and lists both sets, so that a run cut short can be repeated.
    with replacing(folder, [receipt, *text_by_name, *(earlier.keys() - text_by_name.keys())]) as staging:
        for file, text in text_by_name.items():
            (staging / file).write_bytes(text.encode())
        checksums = [*earlier.values(), *(file_checksum(staging / file) for file in text_by_name)]
        (staging / receipt).write_text(_RECEIPT_HEADING + "".join(f"{each}\n" for each in dict.fromkeys(checksums)))
