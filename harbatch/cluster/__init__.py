"""Workers on Ray or in this process. Ray itself is imported only when actors are wanted."""
