import numpy as np
import pytest

from coficot import BackendError
from coficot.backends.embedding import default_for, open_embedder
from coficot.backends.embedding.local import ENGLISH_MODEL, MULTILINGUAL_MODEL
from coficot.backends.remote.settings import ServerSettings
from tests.support.mock_server import Http, MockServer

ENGLISH = ["Where is my parcel?", "The package has not arrived.", "I was charged twice."]
GERMAN = ["Wo ist mein Paket?", "Die Lieferung ist nicht angekommen.", "Ich habe doppelt bezahlt."]
CHINESE = ["我的包裹在哪里？", "快递还没有送到。", "我被重复扣款了。"]


async def embedded(name, texts, **server):
    embedder = open_embedder(name, ServerSettings(**server))
    try:
        vectors = await embedder.embed(texts)
    finally:
        await embedder.aclose()
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("texts", "model"),
    [(ENGLISH, ENGLISH_MODEL), (GERMAN, MULTILINGUAL_MODEL), (CHINESE, MULTILINGUAL_MODEL)],
)
async def test_the_default_suits_the_language_and_puts_like_texts_together(texts, model):
    assert default_for(texts * 20) == model
    parcel, package, charge = await embedded(model, texts)
    assert parcel @ package > parcel @ charge + 0.1


async def test_the_numpy_network_gives_what_transformers_gives():
    from transformers import AutoModel, AutoTokenizer

    name, revision = MULTILINGUAL_MODEL.split("@")
    tokens = AutoTokenizer.from_pretrained(name, revision=revision)(GERMAN[0], return_tensors="pt")
    states = AutoModel.from_pretrained(name, revision=revision)(**tokens).last_hidden_state
    theirs = states[0].mean(dim=0).detach().numpy()
    ours, _ = await embedded(MULTILINGUAL_MODEL, GERMAN[:2])
    assert ours == pytest.approx(theirs / np.linalg.norm(theirs), abs=1e-4)


async def test_a_servers_embeddings_come_back_in_the_order_of_the_texts():
    def backwards(body):
        data = [{"index": i, "embedding": [1, int(text)]} for i, text in enumerate(body["input"])]
        return Http(200, {"data": data[::-1]})

    with MockServer(routes={"/v1/embeddings": backwards}) as server:
        vectors = await embedded("server:e", list(map(str, range(70))), base_url=server.url)
    assert vectors[:, 1] / vectors[:, 0] == pytest.approx(range(70))


@pytest.mark.parametrize("reply", [Http(404), Http(200, {"data": []}), Http(200, "<html>")])
async def test_a_server_with_no_embeddings_is_an_error(reply):
    routes = {"/v1/embeddings": lambda body: reply}
    with MockServer(routes=routes) as server, pytest.raises(BackendError, match="The server at"):
        await embedded("server:e", ENGLISH, base_url=server.url)


async def test_a_folder_with_no_model_is_an_error(tmp_path):
    with pytest.raises(BackendError, match=r"tokenizer\.json"):
        await embedded(str(tmp_path), ENGLISH)
