"""GET /health: whether a paid call would work now."""

from finch_agent.service.startup import kept_active, starting

with starting("agent", "keyring", "table"):
    from finch_agent.service.http.edge import signed
    from finch_agent.service.readiness import HEALTH_SECONDS
    from finch_agent.service.routes.health import health

handler = kept_active(signed(health, HEALTH_SECONDS))
