"""The one node class: its life cycle and its parameters. Each executable is this class with some of the outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter

from defeat_ros.errors import DefeatError, SettingsError
from defeat_ros.messages.outputs import NAMESPACE
from defeat_ros.nodes.parameters import changed_settings, declare_settings
from defeat_ros.nodes.stage import Stage


class StageNode(LifecycleNode):
    """Configuring loads the model and makes the topics. Only an active node processes frames."""

    def __init__(self, name: str) -> None:
        super().__init__(name, namespace=NAMESPACE, automatically_declare_parameters_from_overrides=True)
        self._stage: Stage | None = None
        self._own = {*self.publishers, *self.subscriptions, *self.timers, *self.services}
        self._executable, self._settings = name, declare_settings(self)
        self.add_on_set_parameters_callback(self._on_parameters)
        if self._settings.autostart:
            # A transition would swallow the reason for a failure, which here must end the process.
            self._stage = Stage(self, name, self._settings)
            self.trigger_configure()
            self.trigger_activate()

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        try:
            self._stage = self._stage or Stage(self, self._executable, self._settings)
        except (DefeatError, ImportError) as error:
            self.get_logger().error(str(error))
            self._release()
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        assert self._stage
        self._stage.activate()
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        assert self._stage
        self._stage.deactivate()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._release()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_cleanup

    def destroy_node(self) -> None:
        self._release()
        super().destroy_node()

    def _release(self) -> None:
        if self._stage:
            self._stage.deactivate()
        self._stage = None
        kinds: list[tuple[Iterable[Any], Callable[[Any], object]]] = [
            (self.timers, self.destroy_timer),
            (self.subscriptions, self.destroy_subscription),
            (self.services, self.destroy_service),
            (self.publishers, self.destroy_publisher),
        ]
        for entities, destroy in kinds:
            for entity in set(entities) - self._own:
                if getattr(entity, "topic_name", "") != "/clock":
                    destroy(entity)

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            self._settings = changed_settings(self._settings, parameters, self._stage is not None)
        except SettingsError as error:
            return SetParametersResult(successful=False, reason=str(error))
        if self._stage:
            self._stage.settings = self._settings
        return SetParametersResult(successful=True)
