from pathlib import Path

import pytest

from monosem.run.start import MODELS, Choices, start_run


@pytest.mark.parametrize("section", MODELS)
def test_a_models_folder_is_found_from_anywhere_and_its_files_count(section, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine").mkdir()
    change = f"{section}.{MODELS[section]}={'[mine]' if section == 'comparison' else 'mine'}"
    seen = []
    for content in ("old", "old", "new"):
        Path("mine/model.safetensors").write_text(content)
        with start_run(Choices(scale="smoke", changes=[change])) as manifest:
            seen.append(manifest.setting(section))
    assert str(tmp_path / "mine") in str(manifest.settings[section])
    assert seen[0] == seen[1] != seen[2]
