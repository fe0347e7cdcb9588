"""A repository whose assets can change after it is loaded, and asset jobs that are resolved outside one."""

from collections.abc import Mapping, Sequence
from typing import Any, override

import dagster as dg

from bot0_dagster.orchestration.compat import checks

with checks.check_imports():
    from dagster._core.definitions.assets.graph.asset_graph import AssetGraph
    from dagster._core.definitions.unresolved_asset_job_definition import UnresolvedAssetJobDefinition

checks.require_attributes(AssetGraph, "from_assets")
checks.require_attributes(dg.AssetExecutionContext, "op_execution_context")
checks.require_attributes(dg.AssetsDefinition, "check_keys")
checks.require_attributes(dg.Definitions, "get_repository_def")
checks.require_attributes(dg.RepositoryDefinition, "get_implicit_global_asset_job_def")
checks.require_attributes(UnresolvedAssetJobDefinition, "resolve")
checks.require_parameters(dg.RepositoryDefinition, "name", "repository_data")

_RESOURCES = {"io_manager": dg.mem_io_manager}


@checks.check_overrides
class DynamicRepositoryData(dg.RepositoryData):
    # To change the assets, assign a new list.
    assets: list[dg.AssetsDefinition]

    @override
    def get_assets_defs_by_key(self) -> Mapping[dg.AssetKey, dg.AssetsDefinition]:
        return {key: definition for definition in self.assets for key in definition.keys}

    @override
    def get_asset_checks_defs_by_key(self) -> Mapping[dg.AssetCheckKey, Any]:
        return {key: definition for definition in self.assets for key in definition.check_keys}

    @override
    def get_top_level_resources(self) -> Mapping[str, dg.ResourceDefinition]:
        return {}

    @override
    def get_env_vars_by_top_level_resource(self) -> Mapping[str, set[str]]:
        return {}

    @override
    def load_all_definitions(self) -> None:
        """Load nothing in advance, since a run needs only its job."""


@checks.check_overrides
class DynamicRepository(dg.RepositoryDefinition):
    def __init__(self, name: str, data: DynamicRepositoryData) -> None:
        super().__init__(name, repository_data=data)
        self._dynamic_data = data
        self._cached_graph: tuple[list[dg.AssetsDefinition], AssetGraph] | None = None

    @property
    @override
    def asset_graph(self) -> AssetGraph:
        """Rebuild the graph when the assets have changed. The base class caches the first one."""
        assets = self._dynamic_data.assets
        if not self._cached_graph or self._cached_graph[0] is not assets:
            self._cached_graph = assets, AssetGraph.from_assets(assets)
        return self._cached_graph[1]


def build_external_assets(specs: Sequence[dg.AssetSpec]) -> dg.AssetsDefinition:
    return dg.AssetsDefinition(specs=specs)


def build_implicit_asset_job(assets: Sequence[dg.AssetsDefinition]) -> dg.JobDefinition:
    """Return the job that the UI launches to materialize any of `assets`."""
    definitions = dg.Definitions(assets, executor=dg.in_process_executor, resources=_RESOURCES)
    return definitions.get_repository_def().get_implicit_global_asset_job_def()


def build_asset_job(
    name: str, selection: dg.AssetSelection, assets: Sequence[dg.AssetsDefinition]
) -> dg.JobDefinition:
    job = dg.define_asset_job(name, selection)
    return job.resolve(AssetGraph.from_assets(assets), dg.in_process_executor, _RESOURCES)


def get_asset_config(context: dg.AssetExecutionContext) -> Mapping[str, Any]:
    config: Mapping[str, Any] = context.op_execution_context.op_config
    return config
