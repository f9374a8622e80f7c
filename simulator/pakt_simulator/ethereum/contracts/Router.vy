# Stands in for Gateway's router and registry. Their real ABI is unknown, so this one is made up,
# and nothing outside the simulator reads it. It takes the same order twice, as the real one might.

interface AllowanceHolder:
    def transferFrom(token: address, owner: address, recipient: address, amount: uint256) -> bool: nonpayable

event OrderCreated:
    order_id: indexed(bytes32)
    amount: uint256
    least_sats: uint256
    recipient: String[90]


@external
def lock(
    order_id: bytes32, token: address, amount: uint256, least_sats: uint256, deadline: uint256, recipient: String[90]
):
    assert block.timestamp <= deadline
    # AllowanceHolder appends its caller to the call.
    owner: address = convert(convert(slice(msg.data, len(msg.data) - 20, 20), bytes20), address)
    assert extcall AllowanceHolder(msg.sender).transferFrom(token, owner, self, amount)
    log OrderCreated(order_id=order_id, amount=amount, least_sats=least_sats, recipient=recipient)
