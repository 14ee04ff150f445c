"""The lookup without padding (WoP-PBS), on messages of up to 16 bits that are held as residues."""
