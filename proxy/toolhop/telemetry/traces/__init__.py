"""What each request did: how that is recorded, found again and withheld from other readers."""
