"""The services' descriptors."""

from pakt_proto.v1 import attestor_service_pb2, pakt_service_pb2, witness_service_pb2

PAKT = pakt_service_pb2.DESCRIPTOR.services_by_name["PaktService"]
ATTESTOR = attestor_service_pb2.DESCRIPTOR.services_by_name["AttestorService"]
WITNESS = witness_service_pb2.DESCRIPTOR.services_by_name["WitnessService"]
