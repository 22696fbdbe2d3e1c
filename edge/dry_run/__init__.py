"""What a site would do, found with the real checker and power flow but no daemon or device."""
