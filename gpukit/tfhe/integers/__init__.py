"""Encrypted integers of 8 to 64 bits, as blocks of 2 bits in ciphertexts of 4."""
