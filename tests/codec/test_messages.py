import pytest
from google.protobuf import descriptor_pb2

from tests.helpers import ROOT, python


@pytest.mark.process
def test_the_shipped_descriptors_match_the_proto_files(tmp_path):
    pytest.importorskip("grpc_tools")
    built = tmp_path / "descriptors.pb"
    names = ["example.proto", "entries.proto", "tensor.proto"]
    assert sorted(names) == sorted(path.name for path in (ROOT / "proto").iterdir())
    python("-m", "grpc_tools.protoc", f"-I{ROOT}/proto", f"-o{built}", *names, check=True)
    shipped = ROOT / "tfrecord_lite" / "_codec" / "descriptors.pb"
    parse = descriptor_pb2.FileDescriptorSet.FromString
    assert parse(built.read_bytes()) == parse(shipped.read_bytes())


@pytest.mark.process
def test_nothing_enters_the_default_pool():
    result = python(
        "-c",
        "import tfrecord_lite.compat; from google.protobuf import descriptor_pool as pools; "
        "pools.Default().FindMessageTypeByName('tensorflow.Example')",
    )
    assert "KeyError" in result.stderr
