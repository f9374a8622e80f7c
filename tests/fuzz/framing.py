"""Length-prefixed frames, written again for the oracles."""


def framed(payloads):
    return b"".join(len(payload).to_bytes(4, "big") + payload for payload in payloads)


def unframed(stream):
    """The whole frames, and what is left over."""
    payloads = []
    while len(stream) >= 4 and len(stream) >= (end := 4 + int.from_bytes(stream[:4], "big")):
        payloads.append(stream[4:end])
        stream = stream[end:]
    return payloads, stream
