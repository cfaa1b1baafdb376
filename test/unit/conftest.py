import os
import sysconfig

from hypothesis import HealthCheck, settings

# The test processes share the cores, so an idle OpenMP thread must not spin.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# Tests run the commands of this environment, even if it is not activated.
os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_terminal_summary(terminalreporter):
    skipped = [r for r in terminalreporter.stats.get("skipped", ()) if "test_vulkan" in r.nodeid]
    if skipped:
        reason = skipped[0].longrepr[2].removeprefix("Skipped: ")
        terminalreporter.write_line(f"{len(skipped)} Vulkan tests did not run: {reason}", red=True)
