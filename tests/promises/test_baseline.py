import shutil
import subprocess

from tests.support.programs import ROOT, require


def test_the_check_against_the_baseline_notices_a_renamed_field(tmp_path):
    shutil.copy(ROOT / "buf.yaml", tmp_path)
    file = shutil.copytree(ROOT / "protos", tmp_path / "protos") / "headend/v1/stream.proto"
    file.write_text(file.read_text().replace(" title = ", " caption = "))
    command = [require("buf"), "breaking", "--against", "protos/baseline.binpb"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode != 0
    assert 'changed name from "title" to "caption"' in done.stdout
