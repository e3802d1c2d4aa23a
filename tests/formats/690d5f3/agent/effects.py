"""All that the agent does or pays for. Each result names the release that made it, so repeated work shows."""

release = "now"
worked = []


def work(name):
    worked.append(name)
    return f"{name} by {release}"
