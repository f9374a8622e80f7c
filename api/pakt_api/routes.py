"""The API's paths. A new RPC of the host gets one by itself."""

from pakt_api import preparing
from pakt_api.drafting_models import OPERATIONS
from pakt_proto.rpc import services

HOST = {f"/v1/{method.name}": method for method in services.PAKT.methods}
# The rest of the witness is for hosts, and would be open to all where it has no access file.
WITNESS = {
    f"/v1/witness/{name}": services.WITNESS.methods_by_name[name] for name in ("DisableAccount", "GetStatus")
}
PREPARATION = {f"/v1/{method.name}": method for method in preparing.SERVICE.methods}
DRAFTING = {f"/v1/{name}": name for name in OPERATIONS}
