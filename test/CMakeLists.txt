# The tests run the installed driver, so prefer the project's own environment.
find_program(LIT lit HINTS ${PROJECT_SOURCE_DIR}/.venv/bin)
if(NOT LIT)
  message(WARNING "lit was not found, so there is no check-pooling target: run scripts/setup")
  return()
endif()

add_custom_target(check-pooling
  COMMAND ${LIT} -sv --param output=${CMAKE_CURRENT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/lit
  COMMENT "Running the lit tests"
  USES_TERMINAL)
