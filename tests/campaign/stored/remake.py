"""Make the stored campaign of the present format: python -m tests.campaign.stored.remake

Run it once for each new format. Keep the earlier files as they are: every later release must open them.
"""

import shutil
import sqlite3
import tempfile
from contextlib import chdir, closing
from pathlib import Path

import backanalysis
from backanalysis.campaign.database import FORMAT_VERSION, STORE_NAME
from backanalysis.campaign.strategy import Ruling
from tests.campaign.support import wedge_case

TARGET = Path(__file__).resolve().with_name(f"format-{FORMAT_VERSION}.sqlite")


def main():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        case = wedge_case(Path(), solver='name = "fe"\nmesh_size_m = 60')
        backanalysis.run(case, "out", jobs=1, review=True, reviewer=lambda proposal: Ruling())
        with closing(sqlite3.connect(Path("out", STORE_NAME), isolation_level=None)) as store:
            # What names the computer that made it.
            store.execute("UPDATE decisions SET data = json_set(data, '$.folder', '.') WHERE kind = 'start'")
            store.execute("UPDATE facts SET value = json_remove(value, '$.process') WHERE name = 'live'")
            store.execute("VACUUM")
        shutil.copy(Path("out", STORE_NAME), TARGET)


if __name__ == "__main__":
    main()
