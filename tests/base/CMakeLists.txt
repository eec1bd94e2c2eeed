foreach(part cgroup lease output random resources sketch sorter text)
  weir_add_test(base_${part} SOURCES test_${part}.c)
endforeach()

weir_add_test(base_fork SOURCES test_fork.c LIBRARIES weir)
set_target_properties(test_base_fork PROPERTIES ENABLE_EXPORTS ON C_VISIBILITY_PRESET default)
