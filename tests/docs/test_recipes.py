"""Each recipe runs by itself after the page's first block, and those with checkpoints resume."""

import dataclasses
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import checking_that_the_group_ends
from tests.manual import blocks_in, needs_of, printed_by, run_blocks, text_of

pytestmark = [pytest.mark.docs, pytest.mark.filterwarnings("ignore:.*pin_memory")]

_page = checking_that_the_group_ends(text_of("recipes.md"))
FIRST_BLOCK, *_sections = re.split(r"(?m)^## ", _page)
RECIPES = {section.partition("\n")[0]: section for section in _sections}
WITH_TENSORFLOW = [name for name, text in RECIPES.items() if "tensorflow" in needs_of(text)]


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_blocks(FIRST_BLOCK)


@pytest.mark.parametrize("name", [name for name in RECIPES if name not in WITH_TENSORFLOW])
def test_recipe(name):
    run_blocks(RECIPES[name])


@pytest.mark.parametrize("name", WITH_TENSORFLOW)
def test_recipe_with_tensorflow(tf, name):
    run_blocks(RECIPES[name])


def check_resumes(name, folder, monkeypatch):
    (script,) = blocks_in(RECIPES[name])
    pytest.importorskip(script.needs)
    shutil.copytree("data", folder / "stopped" / "data")
    unbroken = printed_by(script, {})

    monkeypatch.chdir(folder / "stopped")
    stopped = dataclasses.replace(script, code=script.code.replace("STEPS = 200", "STEPS = 95"))
    before, after = printed_by(stopped, {}), printed_by(script, {})
    assert after.startswith("step 120") and before + after == unbroken


@pytest.mark.parametrize("name", ["PyTorch", "JAX"])
def test_a_stopped_run_goes_on_as_an_unbroken_one(name, tmp_path, monkeypatch):
    check_resumes(name, tmp_path, monkeypatch)


def test_a_stopped_tf_function_loop_goes_on_as_an_unbroken_one(tf, tmp_path, monkeypatch):
    check_resumes("A tf.function loop", tmp_path, monkeypatch)


def test_ranks_that_stop_inside_an_epoch_go_on_as_unbroken_ones():
    torch = pytest.importorskip("torch")
    script, command = blocks_in(RECIPES["Several GPUs"])[2:]

    def weights_after(code):
        printed_by(dataclasses.replace(script, code=code), {})
        printed_by(command, {})
        return torch.load("ddp.pt", map_location="cpu")[0]["module.weight"].tolist()

    def stopping(epoch, steps):
        # The pass keeps a name, so that it is still open when the state is saved.
        taken = f"range({steps} if epoch == {epoch} else 99)"
        loop = f"for _, batch in zip({taken}, batches := iter(loader)):"
        code = script.code.replace("for batch in loader:", loop)
        return code.replace("EPOCHS = 4", f"EPOCHS = {epoch + 1}")

    unbroken = weights_after(script.code)
    Path("ddp.pt").unlink()
    assert weights_after(stopping(epoch=1, steps=10)) != unbroken
    assert weights_after(stopping(epoch=2, steps=25)) != unbroken  # An empty pass is left.
    assert weights_after(script.code) == unbroken


def test_a_bucket_of_empty_lists_is_padded():
    (script,), names = blocks_in(RECIPES["Tokens with bucketing"]), {}
    printed_by(script, names)
    batch = names["pad"]({"ids": tfr.Ragged(np.int64([]), [0, 0, 0]), "label": [0, 1]})
    assert batch["ids"].shape == (2, 8) and not batch["mask"].any()


def test_trainer_pads_stored_tokens_and_resumes():
    transformers = pytest.importorskip("transformers")
    names = {"ids": "input_ids", "label": "labels"}
    train = tfr.convert(tfr.Dataset("data", split="train")[:64], "tokens", rename=names)
    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 8}
    config = transformers.BertConfig(vocab_size=100, num_labels=3, **sizes)

    def trained(**options):
        transformers.set_seed(0)
        trainer = transformers.Trainer(
            transformers.BertForSequenceClassification(config),
            transformers.TrainingArguments("bert", max_steps=12, save_steps=5, disable_tqdm=True),
            train_dataset=train,
            processing_class=transformers.BertTokenizer(),
        )
        trainer.train(**options)
        return trainer.model.classifier.weight.detach().cpu().numpy()

    unbroken = trained()
    shutil.rmtree("bert/checkpoint-12")
    np.testing.assert_array_equal(trained(resume_from_checkpoint=True), unbroken)


def test_the_bridge_names_a_tables_gaps_until_they_are_filled(tf, recwarn):
    from tfrecord_lite.tensorflow import to_dataset

    (script,), names = blocks_in(RECIPES["Start from a table with gaps"]), {}
    printed_by(script, names)
    recwarn.clear()
    x, y = next(iter(to_dataset(names["train"], 3, x="x", y="label")))
    assert (x.shape, y.numpy().tolist()) == ((3, 2), [0, 1, 1])
    assert not [each for each in recwarn if "may be missing" in str(each.message)]
    with pytest.warns(UserWarning, match=r"\['kg', 'kind'\] may be missing"):
        to_dataset(names["labelled"], 3, x="kg", y="kind")
