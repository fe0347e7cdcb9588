"""A sensor, through the GraphQL calls that Dagster's UI makes."""

from dataclasses import dataclass

import requests

from tests.support.deployment import Deployment
from tests.support.waiting import wait_until

REPOSITORY = {"repositoryLocationName": "bot0", "repositoryName": "bot0"}


def list_sensor_names(deployment):
    """None at all while the UI or the code location is loading."""
    query = """query($r: RepositorySelector!) {
        sensorsOrError(repositorySelector: $r) { ... on Sensors { results { name } } } }"""
    try:
        found = deployment.query_graphql(query, r=REPOSITORY)["data"]["sensorsOrError"]
    except requests.ConnectionError:
        return []
    return [sensor["name"] for sensor in found.get("results", [])]


def get_run_status(deployment, run_id):
    query = "query($id: ID!) { runOrError(runId: $id) { ... on Run { status } } }"
    return deployment.query_graphql(query, id=run_id)["data"]["runOrError"]["status"]


def get_run_messages(deployment, run_id):
    query = """query($id: ID!) { logsForRun(runId: $id) {
        ... on EventConnection { events { ... on MessageEvent { message } } } } }"""
    return "\n".join(
        event["message"]
        for event in deployment.query_graphql(query, id=run_id)["data"]["logsForRun"]["events"]
    )


@dataclass
class Sensor:
    deployment: Deployment
    name: str

    @classmethod
    def from_trigger(cls, deployment, trigger_name, seconds=15):
        """The trigger's sensor, which has this long to appear."""
        name = f"{trigger_name.replace('-', '_')}_{deployment.get_trigger(trigger_name)['id'].hex[:8]}"
        wait_until(lambda: name in list_sensor_names(deployment), seconds, interval=0.2)
        return cls(deployment, name)

    def call(self, query, **variables):
        return self.deployment.query_graphql(query, s=REPOSITORY | {"sensorName": self.name}, **variables)

    @property
    def state(self):
        query = """query($s: SensorSelector!) { sensorOrError(sensorSelector: $s) {
            ... on Sensor { sensorState {
            id status typeSpecificData { ... on SensorData { lastCursor } }
            ticks { status skipReason runKeys runIds error { message causes { message } } } } } } }"""
        return self.call(query)["data"]["sensorOrError"]["sensorState"]

    @property
    def cursor(self):
        return self.state["typeSpecificData"]["lastCursor"]

    @property
    def ticks(self):
        """The finished ticks, oldest first."""
        return [tick for tick in reversed(self.state["ticks"]) if tick["status"] != "STARTED"]

    def set_cursor(self, cursor):
        query = """mutation($s: SensorSelector!, $c: String) {
            setSensorCursor(sensorSelector: $s, cursor: $c) { ... on PythonError { message } } }"""
        return self.call(query, c=cursor)

    def stop(self):
        self.deployment.query_graphql(
            "mutation($id: String) { stopSensor(id: $id) { __typename } }", id=self.state["id"]
        )

    def start(self):
        self.call("mutation($s: SensorSelector!) { startSensor(sensorSelector: $s) { __typename } }")

    def preview(self, cursor):
        query = """mutation($s: SensorSelector!, $c: String) { sensorDryRun(selectorData: $s, cursor: $c) {
            ... on DryRunInstigationTick {
                evaluationResult { cursor skipReason runRequests { runKey } } } } }"""
        return self.call(query, c=cursor)["data"]["sensorDryRun"]["evaluationResult"]
