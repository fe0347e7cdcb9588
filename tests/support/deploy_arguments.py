"""The command line that deploys a script."""

from tests.support.deployment import COUNTER, NEVER


def build_deploy_arguments(deployment, *options, script=COUNTER):
    script_path = deployment.write_file("watch.py", script)
    return ["deploy", "watch", "--script", script_path, "--cron", NEVER, *options]
