ISA: str
