"""Effects and the language that names them."""
