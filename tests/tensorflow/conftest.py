import pytest


@pytest.fixture(scope="session")
def tf():
    """Imported late, and last of the tests, because forking after it is not safe."""
    tensorflow = pytest.importorskip("tensorflow")
    two = [tensorflow.config.LogicalDeviceConfiguration()] * 2
    tensorflow.config.set_logical_device_configuration(
        tensorflow.config.list_physical_devices("CPU")[0], two
    )
    return tensorflow


@pytest.fixture(scope="session")
def to_dataset(tf):
    from tfrecord_lite.tensorflow import to_dataset

    return to_dataset
