greeter: src/greeter.c
	$(CC) -Wall -o $@ $<
