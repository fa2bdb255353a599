from tests.cluster.fixtures import s3 as s3
from tests.cluster.fixtures import s3_server as s3_server
