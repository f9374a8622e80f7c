# A Chainlink feed whose answer is always the same age, however far the clock is moved.

decimals: public(constant(uint8)) = 8
answer: int256
age: uint256


@external
@view
def latestRoundData() -> (uint80, int256, uint256, uint256, uint80):
    return 1, self.answer, block.timestamp - self.age, block.timestamp - self.age, 1


# Only the simulator can call from the zero address.
@external
def report(answer: int256, age: uint256):
    assert msg.sender == empty(address)
    self.answer = answer
    self.age = age
