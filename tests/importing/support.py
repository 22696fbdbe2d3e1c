import asyncio
import tomllib

from tests.field.server import open_server
from tests.field.support import PATIENT_S
from tests.operating.support import edge, edge_json
from tests.site.support import REMOVED, write_files


def write_list(folder, text, name="list.csv"):
    (folder / name).write_bytes(text.encode())
    return folder / name


def imported(path, *options):
    result = edge("profiles", "import", path, *options)
    assert result.exit_code == 0, result.output
    return tomllib.loads(result.stdout)


def refusal(path, *options):
    result = edge("profiles", "import", path, *options)
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr


def read_over_a_socket(folder, path, *options, holding=None, inputs=None, coils=(), discretes=()):
    """What `edge read` makes of literal words, each list of them by its first address on the wire."""
    assert edge("profiles", "import", path, "-o", folder / "new.toml", "--force", *options).exit_code == 0

    async def read():
        async with open_server() as server:
            server.inputs = _spread(inputs)
            server.words.update(_spread(holding))
            server.coils.update({(1, address): 1 for address in coils})
            server.discretes.update({(1, address): 1 for address in discretes})
            meter = {"kind": "meter", "profile": "new.toml", "url": server.url, "timeout_s": PATIENT_S}
            site_path = write_files(folder, {"grid": REMOVED, "devices": {"meter": meter}})
            return await asyncio.to_thread(edge_json, "read", site_path)

    return asyncio.run(read())["meter"]


def _spread(words_by_address):
    runs = (words_by_address or {}).items()
    return {(1, address + at): word for address, words in runs for at, word in enumerate(words)}
