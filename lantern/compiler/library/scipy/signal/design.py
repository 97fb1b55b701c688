"""Windows and the coefficients of filters."""

from scipy import signal

from lantern.compiler.library.tables import declare_tables

declare_tables(signal.butter, signal.cheby1, signal.firwin, signal.get_window, signal.iirnotch, signal.savgol_coeffs)
