# Plain char is signed on x86 and unsigned on ARM Linux. The pinned answers must hold under both.

RING_VECTOR_SOURCES := tests/unit/ring_vectors.c tests/unit/support/ring_fixture.c $(wildcard src/ring/*.c)

$(OUT)/unit/ring_vectors-%-char: $(RING_VECTOR_SOURCES) $(wildcard src/ring/*.h) $(ARCHIVE)
	@mkdir -p $(@D)
	@$(COMPILE) -f$*-char -o $@ $(RING_VECTOR_SOURCES) $(ARCHIVE) $(LIBS) -lcmocka

MORE_TESTS += unit-ring_vectors-signed-char unit-ring_vectors-unsigned-char
