"""What passes between Python and compiled code: guards, arguments, results and messages."""
