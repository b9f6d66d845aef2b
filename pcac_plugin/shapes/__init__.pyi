from .embedding import Embedding as Embedding, stored_embedding as stored_embedding
from .inputs import collect as collect
from .model import Model as Model, load_model as load_model
from .operations import (
    cluster as cluster,
    complete as complete,
    describe as describe,
    embed as embed,
    from_image as from_image,
    interpolate as interpolate,
    preview as preview,
    store as store,
)
from .sampling import to_shape as to_shape
from .searching import search as search
from .training import train as train
