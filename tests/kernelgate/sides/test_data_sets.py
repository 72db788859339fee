from kernelgate.sides.unversioned import find_unversioned


def test_no_large_file_of_a_data_set_is_copied(tmp_path):
    sizes = {f"data/{n}.bin": 100 << 20 for n in range(3)}
    for name, size in (sizes | {"data/index.txt": 10, "model/weights.bin": 100 << 20}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        with (tmp_path / name).open("wb") as file:
            file.truncate(size)

    found = find_unversioned(tmp_path, [], set())

    assert found.files.keys() == {"data/index.txt", "model/weights.bin"}
    assert found.shared == sizes.keys()
