"""The widget that replaces the panel while libraries are missing, and can install them."""

from __future__ import annotations

import importlib
import site
import tempfile
from pathlib import Path

from qgis.PyQt.QtCore import QProcess, pyqtSignal
from qgis.PyQt.QtGui import QFontDatabase
from qgis.PyQt.QtWidgets import QApplication, QMessageBox, QPlainTextEdit, QProgressBar, QWidget

from ..algorithms.installation import InstallCommand, format_missing_libraries
from ..algorithms.requirements import find_missing_libraries, get_installed_versions
from ..algorithms.translation import tr
from .widget_factory import WARNING_RGB, create_button, create_column, create_label, create_row


class Installer(QWidget):
    """A widget that shows `command` and runs it in a subprocess, so QGIS stays responsive."""

    succeeded = pyqtSignal()

    def __init__(self, command: InstallCommand) -> None:
        super().__init__()
        self._command = command
        self._is_cancelled = False
        self._constraints_directory: tempfile.TemporaryDirectory[str] | None = None
        self._create_widgets()
        self.process = QProcess(self)
        self.process.setProcessChannelMode(QProcess.ProcessChannelMode.MergedChannels)
        self.process.readyRead.connect(self._append_output)
        self.process.finished.connect(self._handle_exit)
        self.process.errorOccurred.connect(self._handle_process_error)
        self.install_button.clicked.connect(self._confirm_and_install)
        self.stop_button.clicked.connect(self.cancel)
        self.copy_button.clicked.connect(lambda: QApplication.clipboard().setText(str(command)))
        if command.can_run:
            template = tr("Install them here, or run the command below in {0} and restart QGIS.")
        else:
            template = tr("Run the command below in {0}, then restart QGIS.")
        self._show_status(f"{template.format(tr(command.shell_name))} {tr(command.note)}")

    def _create_widgets(self) -> None:
        self.message_label = create_label(WARNING_RGB)
        self.message_label.setText(format_missing_libraries(find_missing_libraries()))
        self.status_label = create_label()
        self.log_view = QPlainTextEdit(str(self._command), readOnly=True)
        self.log_view.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.install_button = create_button(
            tr("Install them…"), tr("Runs the command below, after asking")
        )
        self.stop_button = create_button(tr("Stop"))
        self.copy_button = create_button(tr("Copy the command"))
        self.progress_bar = QProgressBar(maximum=0)
        create_column(
            self.message_label,
            self.status_label,
            create_row(self.install_button, self.stop_button, self.copy_button),
            self.progress_bar,
            self.log_view,
            container=self,
        )

    def _show_status(self, text: str, *, is_running: bool = False) -> None:
        self.status_label.setText(text)
        self.install_button.setVisible(self._command.can_run and not is_running)
        self.stop_button.setVisible(is_running)
        self.progress_bar.setVisible(is_running)

    def _confirm_and_install(self) -> None:
        question = tr(
            "Download and install the missing libraries? That needs the internet and up to 1 GB of "
            "disk. The libraries that QGIS already has stay as they are.\n\n{0}"
        )
        answer = QMessageBox.question(self, tr("Bandfold"), question.format(self._command))
        if answer == QMessageBox.StandardButton.Yes:
            self._start_process()

    def _start_process(self) -> None:
        program, *arguments = self._command.arguments
        if self._command.is_pip:
            arguments += ["--constraint", str(self._write_constraints())]
            arguments += ["--no-input", "--no-warn-script-location"]
        self._is_cancelled = False
        self.log_view.setPlainText(f"{self._command}\n")
        self._show_status(tr("Installing. You can continue working in QGIS."), is_running=True)
        self.process.start(program, arguments)
        self.process.closeWriteChannel()

    def _write_constraints(self) -> Path:
        """Pin every installed package, so that pip replaces none whatever the new ones require."""
        self._constraints_directory = tempfile.TemporaryDirectory(prefix="bandfold-")
        path = Path(self._constraints_directory.name) / "installed.txt"
        lines = [f"{name}=={version}\n" for name, version in get_installed_versions().items()]
        path.write_text("".join(lines), "utf-8")
        return path

    def _append_output(self) -> None:
        output = bytes(self.process.readAll()).decode(errors="replace")
        self.log_view.appendPlainText(output.rstrip())

    def _handle_process_error(self, error: QProcess.ProcessError) -> None:
        if error == QProcess.ProcessError.FailedToStart:
            self.log_view.appendPlainText(self.process.errorString())
            self._handle_exit(exit_code=1)

    def _handle_exit(self, exit_code: int, *_: object) -> None:
        if self._constraints_directory is not None:
            self._constraints_directory.cleanup()
        if site.ENABLE_USER_SITE:  # it is not on sys.path if it did not exist at start-up
            site.addsitedir(site.getusersitepackages())
        importlib.invalidate_caches()
        if self._is_cancelled:
            self._show_status(tr("Stopped."))
        elif exit_code:
            self._show_status(tr("The installation failed. The last lines below say why."))
        elif find_missing_libraries():
            self._show_status(
                tr("The installation has finished. Restart QGIS, so that it finds the libraries.")
            )
        else:
            self.succeeded.emit()

    def cancel(self) -> None:
        """Kill the subprocess, if it is running."""
        self._is_cancelled = True
        self.process.kill()
        self.process.waitForFinished()
