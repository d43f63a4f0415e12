"""Every guard, area by area."""
import of_audit
import of_decisions
import of_file_tools
import of_history
import of_limits
import of_mediator
import of_credentials
import of_network
import of_operations
import of_process
import of_protection
import of_sessions
import of_view
import of_waived

GUARDS = [
    *of_view.GUARDS,
    *of_protection.GUARDS,
    *of_mediator.GUARDS,
    *of_process.GUARDS,
    *of_limits.GUARDS,
    *of_network.GUARDS,
    *of_credentials.GUARDS,
    *of_audit.GUARDS,
    *of_decisions.GUARDS,
    *of_file_tools.GUARDS,
    *of_operations.GUARDS,
    *of_history.GUARDS,
    *of_sessions.GUARDS,
    *of_waived.GUARDS,
]
