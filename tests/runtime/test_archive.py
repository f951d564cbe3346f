import io
import zipfile
from pathlib import Path

import dtrees
from dtrees.runtime import shipping


def test_the_archive_holds_the_whole_package_under_its_name():
    root = Path(dtrees.__file__).parent
    shipped = zipfile.ZipFile(io.BytesIO(shipping._archive())).namelist()
    assert set(shipped) == {path.relative_to(root.parent).as_posix() for path in root.rglob("*.py")}
    assert "dtrees/__init__.py" in shipped
