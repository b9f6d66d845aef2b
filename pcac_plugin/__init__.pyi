from .analysis.metrics import Comparison as Comparison, compare as compare
from .analysis.radius_search import RadiusSearch as RadiusSearch, search_radius as search_radius
from .api.batch import convert_many as convert_many
from .api.convert import convert as convert
from .api.files import (
    decode as decode,
    encode as encode,
    info as info,
    open as open,
    open_frames as open_frames,
    read as read,
    write as write,
)
from .api.frames import pack_frames as pack_frames
from .api.overviews import add_overviews as add_overviews
from .api.request import Conversion as Conversion
from .api.unpacking import unpack_frames as unpack_frames
from .api.warm import warm as warm
from .container.summary import Info as Info
from .formats.ros.messages import from_pointcloud2 as from_pointcloud2, to_pointcloud2 as to_pointcloud2
from .model.cloud import Cloud as Cloud
from .model.errors import (
    CorruptError as CorruptError,
    DataLossError as DataLossError,
    FrameChoiceError as FrameChoiceError,
    LimitError as LimitError,
    PcacError as PcacError,
    UnsupportedError as UnsupportedError,
)
from .model.options import Options as Options
from .numerics.graph.laplacian_learning import learn_laplacian as learn_laplacian
from .open3d_io import (
    from_open3d as from_open3d,
    read_point_cloud as read_point_cloud,
    read_triangle_mesh as read_triangle_mesh,
    register as register,
    to_open3d as to_open3d,
    unregister as unregister,
    write_point_cloud as write_point_cloud,
    write_triangle_mesh as write_triangle_mesh,
)
from .pipeline.frames.reader import FrameReader as FrameReader
from .pipeline.frames.writer import FrameWriter as FrameWriter
from .pipeline.reader import Reader as Reader
from .pipeline.repair import Report as Report, recover as recover, verify as verify
from .pipeline.writer import Writer as Writer
from .runtime.tasks import dask_executor as dask_executor
