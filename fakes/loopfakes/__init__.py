"""The fake model behind loopreplay. Internal: users import `loopreplay`."""
