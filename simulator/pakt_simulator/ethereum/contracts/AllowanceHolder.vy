# AllowanceHolder's behaviour: for the length of one call, the operator may draw up to `amount`.

interface Token:
    def transferFrom(owner: address, receiver: address, amount: uint256): nonpayable

USDT: constant(address) = 0xdAC17F958D2ee523a2206206994597C13D831ec7

# By operator, owner and token.
drawable: transient(HashMap[address, HashMap[address, HashMap[address, uint256]]])


@external
@payable
def exec(operator: address, token: address, amount: uint256, target: address, data: Bytes[12288]) -> Bytes[32]:
    # Or anyone could have this contract spend the allowances that it holds.
    assert target != token and target != USDT
    self.drawable[operator][msg.sender][token] = amount
    result: Bytes[32] = raw_call(
        target, concat(data, convert(msg.sender, bytes20)), max_outsize=32, value=msg.value
    )
    self.drawable[operator][msg.sender][token] = 0
    return result


@external
def transferFrom(token: address, owner: address, recipient: address, amount: uint256) -> bool:
    self.drawable[msg.sender][owner][token] -= amount
    extcall Token(token).transferFrom(owner, recipient, amount)
    return True
