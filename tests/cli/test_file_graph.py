from tests.support.service import save_small_model


def test_inspect_lists_the_files_own_nodes_and_the_refused(cli, tmp_path):
    path = save_small_model(tmp_path / "odd.onnx", op="Mystery")
    printed = cli("inspect", path, "--file-graph")
    assert "4 parameters" in printed and 'Refused: Mystery "last".' in printed
    assert cli("inspect", path, "--file-graph", "--json")["operators"] == {"Add": 1, "Mystery": 1}
